"""`report --ray`: each file is summarised on a node that has it, and the summaries are joined."""


class ClusterError(Exception):
    """The cluster cannot be used. The message gives the cause and the fix."""
