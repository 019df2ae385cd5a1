"""From observations and a policy to verdicts, findings and an exit status.

Nothing here measures, or has a clock. A live run and `pytest-parallel-apply judge` both come
through `judge.judge`.
"""
