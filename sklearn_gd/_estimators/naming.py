"""Have Python's errors about a method's arguments name the class that users know."""

from inspect import getmembers_static, isfunction, unwrap
from types import FunctionType

from sklearn_gd._sklearn import validating


def with_own_methods[Class: type](cls: Class) -> Class:
    """Give a class a copy, in its own name, of each public method of our base classes."""
    for name, method in getmembers_static(cls, isfunction):
        inner = unwrap(method)
        if name in vars(cls) or name[0] == "_" or "sklearn_gd" not in inner.__module__:
            continue
        parts = (
            inner.__code__,
            inner.__globals__,
            name,
            inner.__defaults__,
            inner.__closure__,
        )
        own = FunctionType(*parts)
        own.__qualname__ = f"{cls.__name__}.{name}"
        own.__annotate__ = inner.__annotate__
        setattr(cls, name, own if inner is method else validating(own))
    return cls
