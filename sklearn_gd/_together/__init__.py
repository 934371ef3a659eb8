"""Many fits that descend together, as the lines of one θ, in one pass over X.

A line here is a whole problem: one fold under one candidate. θ has the lines on its first
axis, in the order of their folds. The second axis has the parts of a line that do not
interact, which are its outputs, and the third has a part's entries: for three or more
classes, those of every class end to end. A `Point` has a value for each line and part.
"""
