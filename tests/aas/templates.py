"""Holds a submodel against one of IDTA's template files: the official checker knows none of these five."""

import json

from tests.rig.releases import STANDARDS

BOUNDS = {"One": (1, 1), "OneToMany": (1, None), "ZeroToOne": (0, 1), "ZeroToMany": (0, None)}


def templates():
    files = sorted((STANDARDS / "idta").glob("*.json"))
    return [json.loads(file.read_text("utf-8-sig"))["submodels"][0] for file in files]


def meaning(element):
    return element["semanticId"]["keys"][0]["value"].strip() if "semanticId" in element else None


def children(element):
    if element["modelType"] == "Submodel":
        return element.get("submodelElements", [])
    return element.get("value", []) if element["modelType"].startswith("SubmodelElement") else []


def bounds(element):
    stated = (q.get("value", "").strip() for q in element.get("qualifiers", ()))
    return next((BOUNDS[word] for word in stated if word in BOUNDS), (0, None))


def rules(template):
    """The interfaces of all protocols share a semantic id; the first, for HTTP, is the one that applies."""
    return {meaning(rule): rule for rule in reversed(children(template))}


def faults(element, template, path=""):
    found, known = [], rules(template)
    for wanted, rule in known.items():
        place = f"{path}/{rule.get('idShort')}"
        matching, (least, most) = [c for c in children(element) if meaning(c) == wanted], bounds(rule)
        if len(matching) < least or len(matching) > (most or len(matching)):
            found.append(f"{place}: {len(matching)} times")
        for child in matching:
            if any(child.get(key) != rule.get(key) for key in ("modelType", "valueType")):
                found.append(f"{place}: of another type")
            if not child.get("value"):
                found.append(f"{place}: empty")
            found += faults(child, rule, place)
    return found + [
        f"{path}/{c.get('idShort')}: unknown" for c in children(element) if known and meaning(c) not in known
    ]


def mandatory(element, template):
    """Yield each list of siblings with the semantic id of one that it may not lack."""
    for wanted, rule in rules(template).items():
        if bounds(rule)[0]:
            yield children(element), wanted
        for child in children(element):
            if meaning(child) == wanted:
                yield from mandatory(child, rule)
