"""The kinds of recogniser. `interface` says all that the page reader asks of one."""
