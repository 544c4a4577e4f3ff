"""Has librosa compile each of its gufuncs on the first call.

It would compile them all as it is imported, which takes half a minute with an empty cache. The
tests call few of them.
"""

from functools import cache, wraps

import numba


def install():
    guvectorize = numba.guvectorize

    def lazy_guvectorize(*arguments, **options):
        def decorate(function):
            if not function.__module__.startswith("librosa."):
                return guvectorize(*arguments, **options)(function)
            compiled = cache(lambda: guvectorize(*arguments, **options)(function))
            return wraps(function)(lambda *given, **named: compiled()(*given, **named))

        return decorate

    numba.guvectorize = lazy_guvectorize
