"""Find out which columns any encoder gives each level, whoever wrote it and whatever object it is a step of.

`opening` is the way in. Known hashers are read from their settings, and unknown ones are probed.
"""
