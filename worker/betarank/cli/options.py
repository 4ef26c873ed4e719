"""Settings from flags, `BETARANK_*` variables and a TOML file, in that order of precedence."""

import difflib
import functools
import logging
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

from betarank.cli.logs import start_logging
from betarank.errors import BadInput
from betarank.settings import SETTINGS, SWITCH, Settings

KAFKA = ("brokers", "prefix", *(name for name in SETTINGS if name.startswith(("tls", "sasl"))))
DATABASE = ("database", "data", "prefix")
LOGS = ("log_format", "log_level")
BRIDGE = "bridge"
"""The one table of the settings file."""

_KEYS = [*SETTINGS, *(f"{name}_file" for name, setting in SETTINGS.items() if setting.metadata["secret"])]
_VARIABLE_KEYS = [*_KEYS, "config"]
# The tests' variables, and those that Kubernetes sets for a service whose name starts with ours.
_NOT_SETTINGS = re.compile(r"BETARANK_(TEST_.*|(.*_)?(SERVICE_HOST|SERVICE_PORT.*|PORT|PORT_[0-9]+_.*))")
# Likely wrong names for important settings. These are errors, as ignoring one would silently give a plaintext
# connection, another Kafka or an empty SQLite file.
_MEANT_AS_SETTINGS = re.compile(r"BETARANK_((TLS|SSL|SASL|DATABASE|BOOTSTRAP)(_.*)?|DB(_URL)?|.*_BROKERS?)")
# How like a setting's name, from 0 to 1, a misspelling is. One wrong letter in four gives this.
_TYPO_LIKENESS_MIN = 0.75

log = logging.getLogger(__name__)


class _Given(NamedTuple):
    """A setting's unparsed value, and the flag, variable or file that an error should name."""

    where: str
    text: str


def with_settings(
    *names: str, own_flags: Collection[str] = (), defaults: Mapping[str, str] | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command `--config` and the flags of these settings, start its log, and pass it `settings`.

    Settings that are not named keep their defaults. The command declares the flags of `own_flags` itself.
    `defaults` has those that differ for this command, as they would be typed.
    """
    defaults = defaults or {}

    def decorate(command: Callable[..., None], /) -> Callable[..., None]:
        @functools.wraps(command)
        def configured(config: Path | None, **arguments: Any) -> None:
            flags = {key: arguments.pop(f"setting_{key}", None) for key in _KEYS}
            settings = load(names, flags, os.environ, config, defaults)
            start_logging(settings)
            for name in _unknown(os.environ):
                log.info("ignoring the variable %s, which is no setting", name)
            command(settings=settings, **arguments)

        # Click lists options in the reverse of this order; the command's own come first.
        flagged = [name for name in SETTINGS if name in names and name not in own_flags]
        options = [option for name in flagged for option in _options(name, defaults.get(name))]
        own = getattr(command, "__click_params__", [])
        configured.__click_params__ = [_config_option(), *reversed(options), *own]  # type: ignore[attr-defined]
        return configured

    return decorate


def load(
    names: Collection[str],
    flags: Mapping[str, Any],
    variables: Mapping[str, str],
    config: Path | None,
    defaults: Mapping[str, str] | None = None,
) -> Settings:
    from_flags = {key: _Given(flag(key), as_text(value)) for key, value in flags.items() if value is not None}
    values = {name: _Given(flag(name), text) for name, text in (defaults or {}).items()}
    for source in (_from_toml(config) if config else {}, _from_variables(variables), from_flags):
        for name in names:
            if given := _pick(name, source):
                values[name] = given
    return Settings(**{name: _parse(name, given) for name, given in values.items()})


def parse_flag(name: str, text: str, called: str = "") -> Any:
    """Parse a text as the setting `name`, for a command's own argument. Errors name it as `called`."""
    return _parse(name, _Given(called or flag(name), text))


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def variable(key: str) -> str:
    return "BETARANK_" + key.upper()


def as_text(value: object) -> str:
    """A value as it would be typed after its flag."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _suggestion(word: str, known: Collection[str], spell: Callable[[str], str] = str) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {spell(close[0])}?" if close else ""


def _config_option() -> click.Option:
    return click.Option(
        ["--config"],
        type=click.Path(dir_okay=False, path_type=Path),
        envvar=variable("config"),
        help="A TOML file of settings. Each setting is also a BETARANK_<NAME> variable.",
    )


def _options(name: str, own_default: str | None) -> Iterator[click.Option]:
    default, about = own_default or SETTINGS[name].default, SETTINGS[name].metadata
    form, meaning = about["form"], about["meaning"]
    if form is SWITCH:
        yield click.Option(
            [f"{flag(name)}/{flag('no_' + name)}", f"setting_{name}"], default=None, help=meaning
        )
    elif about["flag"]:
        yield click.Option(
            [flag(name), f"setting_{name}"],
            metavar=form.placeholder,
            help=meaning if default in (None, "") else f"{meaning}  [default: {as_text(default)}]",
            type=click.Path() if form.placeholder in ("FILE", "DIR") else str,
            shell_complete=click.Choice(form.words).shell_complete if form.words else None,
        )
    if about["secret"]:
        meaning = f"A file that holds the value of {variable(name)}."
        yield click.Option(
            [flag(f"{name}_file"), f"setting_{name}_file"], type=click.Path(), metavar="FILE", help=meaning
        )


def _from_variables(variables: Mapping[str, str]) -> dict[str, _Given]:
    for name in _unknown(variables):
        word = name.removeprefix("BETARANK_").lower()
        typo = difflib.get_close_matches(word, _VARIABLE_KEYS, cutoff=_TYPO_LIKENESS_MIN)
        swapped = sorted(word) in map(sorted, _VARIABLE_KEYS)
        if typo or swapped or _MEANT_AS_SETTINGS.fullmatch(name):
            raise BadInput(f"the variable {name} is no setting.{_suggestion(word, _VARIABLE_KEYS, variable)}")
    names = {key: variable(key) for key in _VARIABLE_KEYS}
    return {key: _Given(name, variables[name]) for key, name in names.items() if variables.get(name)}


def _unknown(variables: Mapping[str, str]) -> list[str]:
    """The variables that have our prefix and no meaning. A deployment may have its own, such as a version."""
    known = set(map(variable, _VARIABLE_KEYS))
    ours = (name for name in variables if name.startswith("BETARANK_"))
    return [name for name in ours if name not in known and not _NOT_SETTINGS.fullmatch(name)]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path, "--config"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not TOML: {error}") from None


def _from_toml(path: Path) -> dict[str, _Given]:
    table = {key: value for key, value in read_toml(path).items() if key != BRIDGE}
    for key, value in table.items():
        if isinstance(value, dict):
            raise BadInput(f"{path}: settings stand at the top level, not under [{key}]")
        if key not in _KEYS:
            raise BadInput(f"{path}: {key} is no setting.{_suggestion(key.lower(), _KEYS)}")
    return {key: _Given(f"{key} in {path}", as_text(value)) for key, value in table.items()}


def _pick(name: str, source: Mapping[str, _Given]) -> _Given | None:
    """A setting's value in one source: given directly, or in the file that `<name>_file` names."""
    direct, file = source.get(name), source.get(f"{name}_file")
    if direct and file:
        raise BadInput(f"give {direct.where} or {file.where}, not both")
    if file:
        return _Given(f"the text in {file.text}", _read(Path(file.text), file.where).rstrip("\r\n"))
    return direct


def _read(path: Path, where: str) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "Not UTF-8"
        raise BadInput(f"can't read the file that {where} names: {cause}") from None


def _parse(name: str, given: _Given) -> Any:
    about = SETTINGS[name].metadata
    try:
        if about["form"].placeholder == "DIR" and "://" in given.text:
            raise ValueError  # `--data` for `--database` would put a password into a folder's name.
        return about["form"].parse(given.text)
    except ValueError:
        found = "" if about["secret"] else f", not {given.text!r}"
        raise BadInput(f"{given.where} must be {about['form'].expected}{found}") from None
