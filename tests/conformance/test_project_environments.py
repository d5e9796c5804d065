"""The host's agent in an image, and dev containers, on every backend that runs local images."""

import pytest
import test_agent_in_images as agents
import test_devcontainers as containers
from backends import not_for, only_for

package, base = agents.package, containers.base

WITHOUT_IMAGES = not_for("moves-paths remote")


@pytest.mark.smoke
@WITHOUT_IMAGES
def test_an_agent_runs_in_a_foreign_image(box, package):
    agents.test_an_npm_package_runs_on_its_own_node_and_the_project_keeps_the_images(box, package)


@WITHOUT_IMAGES
def test_only_the_agent_is_shown(box, package):
    agents.test_only_the_agents_files_are_shown_read_only_and_without_credentials(box, package)


@WITHOUT_IMAGES
def test_a_python_agent_runs_in_a_foreign_image(box):
    agents.test_a_python_tool_runs_on_its_own_interpreter(box)


@WITHOUT_IMAGES
def test_a_dev_containers_commands_run_at_their_times(box, base):
    containers.test_lifecycle_commands_run_in_order_and_each_at_its_time(box, base)


@WITHOUT_IMAGES
def test_a_dev_container_has_its_workspace_folder(box):
    containers.test_the_project_is_at_the_workspace_folder_too(box)


@WITHOUT_IMAGES
def test_a_dev_container_has_its_user_and_variables(box, base):
    containers.test_a_file_with_comments_gives_the_image_the_user_and_the_variables(box, base)


@WITHOUT_IMAGES
def test_a_dev_containers_root_is_writable(box, base):
    containers.test_it_lasts_through_a_move_and_the_root_is_writable(box, base)


@only_for("moves-paths remote")
def test_a_backend_without_local_images_refuses_a_dev_container(box, base):
    containers.describe(box)
    box.run(":", "--devcontainer").refused(box.backend)
