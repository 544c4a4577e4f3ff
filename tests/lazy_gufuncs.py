"""Has librosa compile each of its gufuncs on the first call, and only for that call's type.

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

            @cache
            def compile_for(dtype):
                signatures, *others = arguments
                own = [each for each in signatures if str(each).startswith(f"void({dtype}[")]
                return guvectorize(own or signatures, *others, **options)(function)

            @wraps(function)
            def call(first, *others, **named):
                return compile_for(first.dtype)(first, *others, **named)

            return call

        return decorate

    numba.guvectorize = lazy_guvectorize
