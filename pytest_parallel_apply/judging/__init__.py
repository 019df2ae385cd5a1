"""From facts and a policy to verdicts and an exit status. Nothing here measures, or has a clock.

A live run and `pytest-parallel-apply judge` both come through here.
"""
