"""`teach open` has nbgrader read this before the class's own settings."""

from teaching.class_folder import course_settings

get_config().merge(course_settings())  # noqa: F821
