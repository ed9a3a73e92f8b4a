"""The Suite facade, and the suite file that builds one."""
