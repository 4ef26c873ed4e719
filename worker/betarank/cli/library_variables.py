"""Variables that our libraries obey as they load. Only our own settings may steer a worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# Faust's and mode's. `stream/app.py` keeps Faust from the many more that it would read later.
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
