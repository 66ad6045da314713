"""Rules on arms that ask for different libraries."""

from collections.abc import Iterator

from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.rule import Severity, rule
from scaffolder.environments.comparison import Difference, differences
from scaffolder.errors import Finding
from scaffolder.phrases import listed

_AT = ("prompts", "baseline")


@rule("libraries-not-pinned", Severity.ERROR)
def libraries_not_pinned(context: CheckContext) -> Iterator[Finding]:
    """The arms ask for different libraries, and their files do not say which versions. A library
    has only a range, or a lock file is out of date. So the upgrade cannot be measured.

    Commit a lock file or exact versions. Or set `prompts.environment: shared`.
    """
    if context.source.app.environment != "shared":
        for fault in filter(None, (each.fault for each in library_differences(context))):
            yield Finding(fault.message, _AT, fault.help)


@rule("dependencies-differ", Severity.WARNING)
def dependencies_differ(context: CheckContext) -> Iterator[Finding]:
    """The arms ask for different libraries, but all run on the installed ones. So the effect of
    that change is not measured.

    Pin the versions in every arm, and leave out `prompts.environment`.
    """
    is_shared = context.source.app.environment == "shared"
    for each in library_differences(context):
        if is_shared or not (each.needs_building or each.fault):
            yield Finding(
                f"the arms share one environment, but differ in {listed(each.files)}",
                ("prompts", "environment") if is_shared else _AT,
                "make sure that every arm runs on the installed libraries, or pin them in each",
            )


@once_per_check
def library_differences(context: CheckContext) -> list[Difference]:
    return differences(context.source, [arm for arm in context.arms if arm.name in context.trees])
