"""The entry point: the list of commands, and what each kind of failure exits with."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from dcamodel import __version__
from dcamodel.base.errors import InputError
from dcamodel.cli.output import EXIT_BAD_INPUT, guard_streams, print_error, warn

# A job is a folder, and each of its commands is the function of that name in that module.
JOBS = {
    "asking": {
        "recommend": "Say whether the present setting costs anything, and what to change.",
        "predict": "Predict hit rates, memory traffic and throughput.",
        "sweep": "Predict every combination of some keys' values, as CSV.",
        "plan": "Plan CAT masks and DDIO settings for several workloads.",
        "presets": "List the CPU presets, and how far each is validated.",
    },
    "proving": {
        "tune": "Find the best setting by measuring a few, which the model chooses.",
        "verify": "Say whether a change helped, from a reading before and one after.",
        "validate": "Set measurements beside the prediction.",
        "calibrate": "Fit what a scenario leaves unknown to a throughput or to logs.",
        "simulate": "Run a scenario on the line-level simulator.",
    },
    "reading": {
        "init": "Write a scenario from a host, ethtool output or a capture.",
        "counters": "Read a PCM, perf or pqos log.",
        "doctor": "Report what this host supports, and how to fix each gap.",
        "status": "Show this host's CAT and DDIO settings.",
    },
    "setting": {
        "apply": "Set a plan on this host. A dry run unless given --yes.",
        "restore": "Undo what apply changed.",
        "run": "Run a controller on the simulator, on logs or on this host.",
        "slices": "Find an address's LLC slice, and the headroom that moves it near a core.",
    },
}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # imports make many, and free next to none


def _shown_default(value: object) -> str | None:
    return None if value is None or value is False or value == () else str(value)


def command_line(arguments: Sequence[str] = ()) -> App:
    """Every command, none of which is imported until it is asked for."""
    app = App(
        name="dcamodel",
        help="Predict what Intel DDIO will do to a server's cache and memory traffic.",
        version=__version__,
        help_format="markdown",
        default_parameter=Parameter(negative=(), show_default=_shown_default),
        result_action="return_value",
    )
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(JOBS))
    for place, (job, summaries) in enumerate(JOBS.items()):
        group = Group(job.capitalize(), sort_key=place)
        for position, (name, summary) in enumerate(summaries.items()):
            # A summary spares the overview an import, but would hide the command's own docstring.
            overview = None if name in arguments[:1] else summary
            function = f"dcamodel.cli.{job}.{name}:{name}"
            app.command(function, name=name, help=overview, group=group, sort_key=position)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        status = command_line(arguments)(arguments, print_error=False, exit_on_error=False)
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        print_error(error)
        return EXIT_BAD_INPUT
    except BrokenPipeError:  # the reader has left, as `head` does
        return 141
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else error)
        return EXIT_BAD_INPUT
    except MemoryError:
        print_error("ran out of memory")
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return 130
    return int(status or 0)


def main() -> NoReturn:
    # The model's matrices are small: threads cost more to start and wake than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # spares the interpreter a last collection of every module
    guard_streams()
    warnings.showwarning = lambda message, *_, **__: warn([str(message)])
    sys.exit(run(sys.argv[1:]))
