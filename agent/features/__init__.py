"""The second stage: a row of features for each bar of each instrument, from formulas that cannot look ahead.

`built_in` and `language` hold the formulas and their functions. `parser` turns formulas into a graph,
`program` lays that out as instructions, `engine` runs them, and `compute` is the stage itself.
"""
