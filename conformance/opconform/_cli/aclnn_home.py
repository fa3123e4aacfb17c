"""opconform aclnn-home"""

import argparse

from opconform._cli import options
from opconform._model.errors import UsageError


def add_to(commands: options.Commands) -> None:
    options.new_command(commands, "aclnn-home", _aclnn_home)


def _aclnn_home(_: argparse.Namespace) -> int:
    """Print the folder of the aclnn-cpu stand-in, which can serve as ASCEND_HOME_PATH."""
    from opnative import LoadError
    from opnative.aclnn import stand_in_home

    try:
        print(stand_in_home())
    except LoadError as error:
        raise UsageError(str(error)) from None
    return 0
