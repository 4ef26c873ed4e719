"""Environment variables that libraries read on import. They are hidden, so that only our settings count."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# Those of Faust and mode. Faust would read many more later on, which `stream/app.py` prevents.
_PREFIXES = ("FAUST_", "F_")
_NAMES = {"DEVLOG", "NO_CYTHON", "TYPEXPR_DEBUG"}
# A site's own processes may share a folder for their metrics. Ours must not write there.
_NAMES |= {"PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"}


@contextmanager
def library_variables_hidden() -> Iterator[None]:
    names = [name for name in os.environ if name in _NAMES or name.startswith(_PREFIXES)]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
