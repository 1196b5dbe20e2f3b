pytest_plugins = ["tests.support.home"]
