"""What every public function does: check its arguments, and leave torch's state as it was."""

import inspect
import os
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ForwardRef,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    Unpack,
    cast,
    get_args,
    get_origin,
)

import numpy as np

import jegal
from jegal.errors import JegalError

if TYPE_CHECKING:
    from torch import Tensor

    Array: TypeAlias = np.ndarray | Tensor
    ModelOrName: TypeAlias = str | Path | jegal.Model
    CorpusOrFolder: TypeAlias = str | Path | jegal.Corpus
else:
    # The same without importing torch. `checked` makes a tensor an array, and looks a class up in
    # `jegal` only if the argument fits nothing before it.
    Array = np.ndarray
    ModelOrName = Union[str, Path, ForwardRef("jegal.Model", module=__name__)]  # noqa: UP007
    CorpusOrFolder = Union[str, Path, ForwardRef("jegal.Corpus", module=__name__)]  # noqa: UP007

File: TypeAlias = str | Path
Precision: TypeAlias = Literal["auto", "float32"]
Function = TypeVar("Function", bound=Callable[..., Any])

_NO_FIT = object()
_WORDS = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    Path: "a path",
    np.ndarray: "an array or a tensor",
}


class WrongType(JegalError, TypeError):
    """An argument of a type that the function does not take."""


def public(function: Function) -> Function:
    """`checked`, and the call leaves torch's random numbers and threads as they were."""
    return cast(Function, _preserving_torch()(checked(function)))


def checked(function: Function) -> Function:
    """Check each argument against its annotation. A tensor is passed on as an array."""
    signature = inspect.signature(function)

    def convert(name: str, value: Any, annotation: Any) -> Any:
        hints: list[str] = []
        if get_origin(annotation) is Annotated:
            annotation, *hints = get_args(annotation)
        if (converted := _fit(value, annotation)) is _NO_FIT:
            cause = f"`{name}` of {function.__name__}() takes {_describe(annotation)}"
            raise WrongType("; ".join([f"{cause}, not {_show(value)}", *hints]))
        return converted

    @wraps(function)
    def call(*positional: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*positional, **keywords)
        except TypeError as error:
            raise WrongType(f"{function.__name__}(): {error}") from None
        for name, value in bound.arguments.items():
            annotation = signature.parameters[name].annotation
            if get_origin(annotation) is Unpack:
                known = get_args(annotation)[0].__annotations__
                if unknown := value.keys() - known.keys():
                    raise WrongType(f"{function.__name__}() has no argument `{min(unknown)}`")
                bound.arguments[name] = {k: convert(k, v, known[k]) for k, v in value.items()}
            else:
                bound.arguments[name] = convert(name, value, annotation)
        return function(*bound.args, **bound.kwargs)

    return cast(Function, call)


def as_paths(files: File | Iterable[File]) -> tuple[str, ...]:
    """An argument that takes one file or several."""
    return (str(files),) if isinstance(files, File) else tuple(map(str, files))


def without_tensor(argument: "File | Array | None") -> Any:
    """Tell mypy what `checked` has made sure of."""
    return argument


@contextmanager
def _preserving_torch() -> Iterator[None]:
    if (torch := sys.modules.get("torch")) is None:  # so the caller has set neither
        yield
        return
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)


def _fit(value: Any, annotation: Any) -> Any:
    """`value` as the type that `annotation` names, or `_NO_FIT`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (Any, inspect.Parameter.empty):
        return value
    if origin in (Union, UnionType):
        if value is None and NoneType in arguments:
            return None
        fits = (_fit(value, choice) for choice in arguments)
        return next((fit for fit in fits if fit is not _NO_FIT), _NO_FIT)
    if origin is Literal:
        return value if isinstance(value, str) and value in arguments else _NO_FIT
    if isinstance(annotation, ForwardRef):
        return _fit(value, getattr(jegal, annotation.__forward_arg__.removeprefix("jegal.")))
    if origin is not None:
        return _fit_collection(value, origin, arguments)
    return _fit_class(value, annotation)


def _fit_class(value: Any, cls: type) -> Any:
    is_truth = isinstance(value, bool | np.bool_)
    if cls is bool:
        return bool(value) if is_truth else _NO_FIT
    if cls in (int, float):
        fits = isinstance(value, Integral if cls is int else Real) and not is_truth
        return (value.item() if isinstance(value, np.generic) else value) if fits else _NO_FIT
    if cls is Path and isinstance(value, os.PathLike):
        return Path(value)
    if cls is np.ndarray and (torch := sys.modules.get("torch")) and torch.is_tensor(value):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if issubclass(cls, tuple) and type(value) in (tuple, list):  # ("big", 1, 2) is a Word
        return cls(*value) if len(value) == len(cls.__annotations__) else _NO_FIT
    return value if isinstance(value, cls) else _NO_FIT


def _fit_collection(value: Any, origin: type, arguments: tuple[Any, ...]) -> Any:
    if origin is Mapping:
        return value if isinstance(value, Mapping) else _NO_FIT
    is_pair = origin is tuple and isinstance(value, Collection) and len(value) == len(arguments)
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return _NO_FIT
    if origin is tuple:
        items = tuple(map(_fit, value, arguments)) if is_pair else (_NO_FIT,)
        return _NO_FIT if any(item is _NO_FIT for item in items) else items
    listed = [_fit(item, arguments[0]) for item in value]
    return _NO_FIT if any(item is _NO_FIT for item in listed) else listed


def _describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Literal):
        *others, last = map(repr if origin is Literal else _describe, arguments)
        return f"{', '.join(others)} or {last}" if others else last
    if isinstance(annotation, ForwardRef):
        return f"a {annotation.__forward_arg__}"
    if origin is Mapping:
        return "a dictionary"
    if origin is tuple:
        return f"({', '.join(map(_describe, arguments))})"
    if origin is not None:
        return f"a list (each item {_describe(arguments[0])})"
    name = annotation.__name__
    return _WORDS.get(annotation) or (f"a jegal.{name}" if name in dir(jegal) else f"a {name}")


def _show(value: Any) -> str:
    plain = isinstance(value, str | bytes | Real | list | tuple | dict | None)
    return reprlib.repr(value) if plain else f"a {type(value).__name__}"
