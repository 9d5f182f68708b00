"""From what a command raises to a message and an exit status."""

from collections.abc import Callable

from newbob.utils.errors import UserError
from newbob.utils.reporting.log import log
from newbob.utils.training.signals import Interrupted
from newbob.utils.workers.team import Echo, WorkerLost


def exit_status(command: Callable[[], int]) -> int:
    """Run `command`: 0 for success, 2 for the user's mistake, 1 otherwise."""
    try:
        return command()
    except Echo:
        return 2
    except UserError as error:
        log.error("%s", error)
        return 2
    except OSError as error:
        if error.filename is None:
            raise
        log.error("%s: %s. Check the path and the disk.", error.filename, error.strerror)
        return 2
    except WorkerLost as error:
        log.error("%s Run the same command again to continue.", error)
    except KeyboardInterrupt:
        log.info("Stopped. To continue, run the same command again.")
    except Interrupted:
        pass
    return 1
