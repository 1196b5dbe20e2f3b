"""The resources that a task names, such as issues or comments, each with the operations on it.

A task's verbs seldom match an API's: to assign, to close and to put in a milestone are all "edit an issue".
Its nouns do match, since they are the segments of the API's paths.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tinsmith.sources.openapi.index import Resource
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.words import Phrase


def resources_named(specs: Iterable[Spec], words: Collection[str]) -> list[tuple[Spec, Resource]]:
    """For each noun among `words`, the resource of that name whose whole path the words explain best."""
    candidates: dict[Phrase, list[tuple[Spec, Resource]]] = defaultdict(list)
    for spec in specs:
        for name, resources in spec.api.index.resources.items():
            if all(word in words for word in name):
                candidates[name] += [(spec, each) for each in resources]

    def fit(candidate: tuple[Spec, Resource]) -> tuple[int, int, bool, int]:
        segments, operations = candidate[1].segments, candidate[1].operations
        named = sum(all(word in words for word in segment) for segment in segments)
        return named - len(segments), named, "create" in operations, len(operations)

    best = [max(each, key=fit) for each in candidates.values()]
    return [each for each in best if fit(each)[0] >= -1]
