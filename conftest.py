from importlib.util import find_spec

# pytest imports every module to look for examples, and these need the spark extra.
collect_ignore_glob = [] if find_spec("pyspark") else ["aliaskit/*/spark*.py"]
