"""`python -m bench [NAME...]` runs the benchmarks, and fails if one misses its target."""

import importlib
import pkgutil
import sys

import bench


def main(names: list[str]) -> int:
    missed = 0
    for name in names or [module.name for module in pkgutil.iter_modules(bench.__path__)]:
        if name.startswith("_"):
            continue
        for ratio in getattr(importlib.import_module(f"bench.{name}"), "measure", list)():
            bounds = ((">=", ratio.at_least), ("<=", ratio.at_most))
            target = " ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
            figure = f"{ratio.value:,.2f}{ratio.unit}" + (f" (target {target})" if target else "")
            print(f"{'ok  ' if ratio.met else 'MISS'} {ratio.name}: {figure}; {ratio.detail}", flush=True)
            missed += not ratio.met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
