"""A griffe extension that lets private base classes come and go.

griffe reports any class that has fewer bases than before. What users rely on is the members that
a class inherits and the public classes that it derives from, so that is what it is shown.
"""

import griffe


def _public_classes(module):
    for member in module.members.values():
        if not member.is_public:
            continue
        try:
            target = member.final_target if member.is_alias else member
        except griffe.AliasResolutionError:  # a name from another library
            continue
        if target.is_class:
            yield target
        elif target.is_module and not member.is_alias:
            yield from _public_classes(target)


class PublicBases(griffe.Extension):
    """Replaces the bases of each public class with its public ancestors."""

    def on_package(self, *, pkg, **kwargs):
        """Read all classes before changing any, since one's bases are another's ancestors."""
        public = {each.path: each for each in _public_classes(pkg)}
        found = [(each, each.inherited_members, each.mro()) for each in public.values()]
        for each, inherited, ancestors in found:
            each.members.update(inherited)
            each.bases = [griffe.ExprName(base.path) for base in ancestors if base.path in public]
