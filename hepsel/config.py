"""The description of an analysis, and how recipes, files and options combine into one."""

import glob
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from .errors import HepselError, concerning, invalid_options, unknown
from .inputs import InputOptions
from .registry import collect, with_failures

CONFIG_FORMAT = 1
MAX_CONFIG_BYTES = 20_000_000
_PATH_FIELDS = ("files", "model", "labels", "good_times")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


def _names(value: Any) -> Any:
    """Lists of names may be written as on the command line, with commas."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


def _interval(value: Any) -> Any:
    return value.split(":") if isinstance(value, str) else value


class HistogramSpec(_Table):
    """A column to histogram, in total and as each strategy accepts and rejects it."""

    column: str
    bins: int = Field(gt=0, le=1_000_000)
    low: float = Field(allow_inf_nan=False)
    high: float = Field(allow_inf_nan=False)
    label: str = ""
    """The axis title, with the unit."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be below `high`")
        return self


class Quality(_Table):
    """Data-quality cuts. They set ``status``, and those in time reduce the live time."""

    good_times: list[tuple[float, float]] | None = None
    """Intervals (start, stop) of the timestamps to keep, in seconds, or a table of them."""
    burst_window_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Drop windows of this length that hold far more events than the file's rate predicts."""
    veto: list[str] = []
    """Branches that are not zero for vetoed events. ``flags&0x80`` tests some bits only."""
    pulser: list[str] = []
    """The same for pulser events."""

    _split = field_validator("veto", "pulser", mode="before")(_names)

    @field_validator("good_times", mode="before")
    @classmethod
    def _read_table(cls, value: Any) -> Any:
        from .quality import read_intervals

        return read_intervals(value) if isinstance(value, str | Path) else value

    @field_validator("good_times")
    @classmethod
    def _ordered(cls, value: Any) -> Any:
        if value is not None and not (value and all(start < stop for start, stop in value)):
            raise ValueError("it needs at least one interval, each with its start before its stop")
        return value


class Config(_Table):
    """Everything that decides a result. docs/configuration.md describes each field."""

    format: int = CONFIG_FORMAT
    recipe: str = "none"
    files: list[str] = []
    model: str | None = None
    recalibrate: bool = False
    stages: list[str] = []
    strategies: list[str] = []
    default_strategy: str | None = None
    columns: list[str] = []
    weight: str | None = None
    copy_branches: list[str] = []
    skim: list[str] = []
    prescale: int = Field(default=0, ge=0)
    blind: tuple[float, float] | None = None
    labels: str | None = None
    seed: int = Field(default=0, ge=0)
    sample_events: int = Field(default=50_000, gt=0)
    skip_bad: bool = False
    allow_mismatch: bool = False
    input: InputOptions = Field(default_factory=InputOptions)
    quality: Quality = Field(default_factory=Quality)
    spectrum: HistogramSpec | None = None
    histograms: dict[str, HistogramSpec] = {}
    options: dict[str, Any] = {}

    _split = field_validator(
        "stages", "strategies", "columns", "copy_branches", "skim", mode="before"
    )(_names)
    _blind = field_validator("blind", mode="before")(_interval)

    @field_validator("files", mode="before")
    @classmethod
    def _one_file(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("weight")
    @classmethod
    def _no_weight(cls, value: str | None) -> str | None:
        return None if value == "none" else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.blind and not (self.spectrum and self.blind[0] < self.blind[1]):
            raise ValueError("`blind` needs a spectrum, and a range LOW:HIGH that rises")
        if self.prescale and not self.skim:
            raise ValueError("`prescale` needs `skim`, the branches to keep")
        names = [strategy_name(chain) for chain in self.strategies]
        if len(set(names)) < len(names):
            raise ValueError("a strategy is listed twice")
        taken = {*names, "total"} & set(self.histograms)
        if taken or not all(name.isidentifier() for name in self.histograms):
            raise ValueError("histograms need plain names that differ from the strategies'")
        chosen = strategy_name(self.default_strategy or "")
        self.default_strategy = chosen if chosen in names else next(iter(names), None)
        return self

    @property
    def strategy_names(self) -> list[str]:
        """The strategies as they are called in the outputs."""
        return [strategy_name(chain) for chain in self.strategies]

    def to_toml(self) -> str:
        """The text of analysis.toml."""
        return tomli_w.dumps(_without_none(self.model_dump(mode="json")))


def _without_none(table: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in table.items() if value is not None}
    return {key: _without_none(v) if isinstance(v, Mapping) else v for key, v in kept.items()}


def strategy_name(chain: str) -> str:
    """``savgol+bdt`` becomes ``savgol_bdt``, which ROOT can use in a formula."""
    return "_".join(part.strip() for part in chain.split("+"))


@dataclass(frozen=True)
class Recipe:
    """A named starting point for configurations."""

    name: str
    description: str
    settings: Mapping[str, Any]
    """Values for the fields of ``Config``."""
    default: bool = False
    """Whether an analysis that names no recipe starts from this one."""


def read_settings(path: Path | str) -> dict[str, Any]:
    """The content of a configuration file, with its paths taken from the file's own folder."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"it is larger than {MAX_CONFIG_BYTES:,} bytes")
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise HepselError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise HepselError(f"{path} is not TOML in UTF-8: {error}. Correct the file.") from None
    if not settings:
        raise HepselError(f"{path} holds no settings. Check that it was saved whole.")
    if isinstance(settings.get("format"), int) and settings["format"] > CONFIG_FORMAT:
        raise HepselError(f"{path} is from a newer hepsel (format {settings['format']}). Upgrade.")

    return anchor(settings, path.resolve().parent)


def anchor(
    settings: Mapping[str, Any], folder: Path, paths: Collection[str] = _PATH_FIELDS
) -> dict[str, Any]:
    """``settings`` with paths made absolute. An option that ends in ``_file`` is a path."""

    def absolute(name: Any) -> Any:
        if isinstance(name, list | tuple):
            return [absolute(item) for item in name]
        if not isinstance(name, str | Path) or "://" in str(name):
            return name
        given = Path(name).expanduser()
        is_pattern = glob.has_magic(str(name)) and not (folder / given).exists()
        return str((glob.escape(str(folder)) if is_pattern else folder) / given)

    anchored = dict(settings)
    for key, value in settings.items():
        if isinstance(value, Mapping):
            anchored[key] = anchor(value, folder, paths if key == "quality" else ())
        elif key in paths or key.endswith("_file"):
            anchored[key] = absolute(value)
    return anchored


def overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """``top`` over ``base``. Tables merge, ``stages`` add up, and None changes nothing."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        if value is None:
            continue
        if key == "stages" and isinstance(value, str | list | tuple):
            merged[key] = list(dict.fromkeys([*merged.get(key, []), *_names(value)]))
        elif key == "options" and isinstance(value, Mapping):
            merged[key] = _overlay_options(merged.get(key, {}), value)
        elif isinstance(value, Mapping):
            merged[key] = overlay(merged.get(key) or {}, value)
        else:
            merged[key] = value
    return merged


def _overlay_options(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """An option given for all stages also replaces what lower layers gave to single ones."""
    shared = {key for key, value in top.items() if not isinstance(value, Mapping | None)}
    merged = {
        key: {name: item for name, item in value.items() if name not in shared}
        if isinstance(value, Mapping)
        else value
        for key, value in base.items()
    }
    for key, value in top.items():
        stage, dot, option = key.partition(".")
        if value is not None:
            addition = {option: value} if dot else value
            is_table = isinstance(addition, Mapping) and isinstance(merged.get(stage), Mapping)
            merged[stage] = {**merged[stage], **addition} if is_table else addition
    return merged


def validate(settings: Mapping[str, Any], origin: str = "the configuration") -> Config:
    """A ``Config``, or an error that names the faulty option."""
    try:
        return Config(**settings)
    except ValidationError as error:
        raise invalid_options(error, origin, Config.model_fields) from None


def resolve(settings: Mapping[str, Any], origin: str = "the configuration") -> Config:
    """``settings`` on top of the recipe that they name, or of the default one."""
    offered = collect("hepsel_recipes")
    recipes = {recipe.name: recipe for recipe in offered}
    default = next((recipe.name for recipe in recipes.values() if recipe.default), "none")
    name = str(settings.get("recipe", default))
    if name != "none" and name not in recipes:
        raise with_failures(unknown("recipe", name, [*recipes, "none"]))
    if sum(recipe.name == name for recipe in offered) > 1:
        raise HepselError(f"Two plugins have a recipe `{name}`. Rename or uninstall one.")
    base = overlay({"recipe": name}, recipes[name].settings if name in recipes else {})
    config = validate(overlay(base, settings), origin)
    wanted = settings.get("default_strategy")
    if wanted and strategy_name(wanted) != config.default_strategy:
        with concerning(origin):
            raise unknown("default strategy", wanted, config.strategy_names)
    return config
