"""Rules that pick out heavily burdened rows: found on some rows, and confirmed on the others.

A row's *load* is its distance if it is a false negative, and otherwise 0. The mean load of a
group's desired-label rows is its AWB.
"""
