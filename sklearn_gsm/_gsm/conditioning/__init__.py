"""A Gaussian scale mixture (GSM), given some of its columns.

Given its multiplier, a GSM is Gaussian. So the missing values of a row have the
Gaussian's conditional location and scatter, and the observed ones only update the
distribution of the multiplier. Missing values, regression and imputation all rest on
this. Read ``completion`` first.

- ``completion``: the linear algebra, for many rows and components at once.
- ``terms``: the distribution of one missing value under one component.
- ``distribution``: a mixture of those for each row, which is what users get.
"""
