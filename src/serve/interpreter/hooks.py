"""Makes libraries give results where they would open a window, once the code imports them."""

import importlib.machinery
import importlib.util
import io
import sys
from typing import Any, Callable

from .formats import CHART, Bundle, encoded, structured_form

Publish = Callable[[Bundle], None]


class AfterImport:
    """Calls `change` with a module when that has been loaded."""

    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self.name, self.change, self.is_searching = name, change, False
        if name in sys.modules:
            change(sys.modules[name])
        finder: Any = self
        sys.meta_path.insert(0, finder)

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            load = spec.loader.exec_module

            def load_and_change(module: Any) -> None:
                load(module)
                self.change(module)

            setattr(spec.loader, "exec_module", load_and_change)
        return spec


def publish_images(publish: Publish) -> None:
    """As in E2B, an image of Pillow's is a result when it is shown, or saved under a name."""

    def change(module: Any) -> None:
        save = module.Image.save

        def show(image: Any, *_: Any, **__: Any) -> None:
            png = io.BytesIO()
            try:
                save(image, png, "PNG")
            except OSError:  # PNG lacks the image's mode
                save(image.convert("RGB"), png, "PNG")
            publish({"text/plain": repr(image), "image/png": encoded(png.getvalue())})

        def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
            save(image, fp, *arguments, **options)
            if isinstance(fp, str):
                show(image)

        module.Image.show, module.Image.save = show, save_and_show

    AfterImport("PIL.Image", change)


def figure_bundle(figure: Any) -> Bundle:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    bundle = {"text/plain": repr(figure), "image/png": encoded(png.getvalue())}
    chart = structured_form(figure, CHART)
    return {**bundle, CHART: chart} if chart else bundle


def publish_figures(publish: Publish) -> Callable[[], None]:
    """For a sandbox without IPython. Returns the function that `pyplot.show` now is."""

    def show(*_: Any, **__: Any) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        try:
            for number in pyplot.get_fignums():
                publish(figure_bundle(pyplot.figure(number)))
        finally:
            pyplot.close("all")

    AfterImport("matplotlib.pyplot", lambda pyplot: setattr(pyplot, "show", show))
    return show
