"""The attributes that every module declares."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode, and predicts its changes without making them.
    support: full
  diff_mode:
    description: Returns what has changed, or would, in diff mode.
"""
