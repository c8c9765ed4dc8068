"""The stand-in packages: real names, versions, dependencies and units around the programs in lab/node."""
