"""Code in each language that sets variables for one execution, and then restores them.

A sandbox's own variables need none of this: every kernel inherits them.
"""

import base64
import json
import re
from typing import Callable, Dict, NamedTuple, Tuple


class Dialect(NamedTuple):
    """In the two patterns, `slot` is a new name under which to keep the variable's old value."""

    literal: Callable[[str], str]
    setting: str
    restoring: str


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def bash_literal(text: str) -> str:
    return "$'" + "".join(f"\\x{byte:02x}" for byte in bytes_of(text)) + "'"


def r_literal(text: str) -> str:
    return f"rawToChar(as.raw(c({','.join(map(str, bytes_of(text)))})))"


def java_literal(text: str) -> str:
    encoded = base64.b64encode(bytes_of(text)).decode()
    decoded = f'java.util.Base64.getDecoder().decode("{encoded}")'
    return f"new String({decoded}, java.nio.charset.StandardCharsets.UTF_8)"


JAVASCRIPT = Dialect(
    json.dumps,
    ";globalThis[Symbol.for('{slot}')] = process.env[{name}]; process.env[{name}] = {value};",
    ";((old) => old === undefined ? delete process.env[{name}] : process.env[{name}] = old)"
    "(globalThis[Symbol.for('{slot}')]);",
)
DIALECTS = {
    "python": Dialect(
        lambda text: repr(bytes_of(text)),
        "(lambda os: (setattr(os, '{slot}', os.environb.get({name})),"
        " os.environb.update({{{name}: {value}}})))(__import__('os'))",
        "(lambda os: (os.environb.pop({name}, None), os.{slot} is None"
        " or os.environb.update({{{name}: os.{slot}}}), delattr(os, '{slot}')))(__import__('os'))",
    ),
    "javascript": JAVASCRIPT,
    "typescript": JAVASCRIPT,
    # `declare -p` gives the command that restores the value, and whether it was exported.
    "bash": Dialect(
        bash_literal,
        "{slot}=$(declare -p {name} 2>/dev/null || :); export {name}={value}",
        'unset -v {name} && eval "${slot}" && unset -v {slot}',
    ),
    "r": Dialect(
        r_literal,
        "options(`{slot}` = Sys.getenv({name}, NA));"
        " do.call(Sys.setenv, structure(list({value}), names = {name}))",
        "if (is.na(getOption('{slot}'))) Sys.unsetenv({name}) else"
        " do.call(Sys.setenv, structure(list(getOption('{slot}')), names = {name}))",
    ),
    # A JVM cannot change its environment, so E2B gives Java its variables as system properties.
    "java": Dialect(
        java_literal,
        "String {slot} = System.setProperty({name}, {value});",
        "if ({slot} == null) System.clearProperty({name});"
        " else System.setProperty({name}, {slot});",
    ),
}


def at_start(language: str) -> str:
    is_java = language == "java"
    return "System.getenv().forEach(System.getProperties()::putIfAbsent);" if is_java else ""


def for_one_execution(language: str, values: Dict[str, str]) -> Tuple[str, str]:
    """Returns the code to run before the execution, and after it."""
    if language not in DIALECTS:
        raise ValueError(
            f"{language} takes no variables for one execution; give them when creating the sandbox"
        )
    dialect, settings, restorings = DIALECTS[language], [], []
    for index, (name, value) in enumerate(values.items()):
        if language == "bash" and not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} cannot be the name of a variable in bash")
        fields = {"name": dialect.literal(name), "slot": f"_cordon_saved_{index}"}
        settings.append(dialect.setting.format(value=dialect.literal(value), **fields))
        restorings.append(dialect.restoring.format(**fields))
    return "\n".join(settings), "\n".join(restorings)
