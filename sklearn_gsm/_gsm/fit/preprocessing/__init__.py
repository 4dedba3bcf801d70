"""What precedes EM.

Read ``summary`` first. It describes the columns and sets a repeated row aside. It then
calls ``rounding`` for the errors of the values, and ``coordinates`` for the robust
whitening in which EM works.
"""
