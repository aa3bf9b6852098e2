"""The scores of one method on several feature files of the same videos."""

from dataclasses import replace

from vsbench.core.errors import InputError, MissingData
from vsbench.datasets.dataset import DatasetFiles
from vsbench.datasets.demo import FEATURE_WIDTH, REDUCED_FEATURE_WIDTHS, ensure_demo_directory
from vsbench.datasets.locate import resolve_dataset_files
from vsbench.execution.plan import create_planners
from vsbench.studies.analysis import GridAnalysis, StudyCase


class FeaturesAnalysis(GridAnalysis):
    """It takes one dataset name with several files: `--dataset tvsum=a.h5 --dataset tvsum=b.h5`."""

    def plan_cases(self) -> list[StudyCase]:
        cases: list[StudyCase] = []
        for alternatives in self._group_feature_files():
            planners = [
                planner
                for files in alternatives
                for planner in create_planners(replace(self.options, datasets=(files,), targets=()))
            ]
            first, *others = (planner.task for planner in planners)
            for task in others:
                if differences := task.scored_signature.find_differences(first.scored_signature):
                    raise InputError(
                        f"{task.target.path} and {first.target.path} differ in their "
                        f"{differences[0].field}, not only in features. Build one with "
                        "`vsbench data build --like` the other."
                    )
            names = [planner.task.target.feature_name for planner in planners]
            for planner, name in zip(planners, names, strict=True):
                features = name if names.count(name) == 1 else str(planner.task.target.path)
                cases += self.plan_grid([planner], features=features)
        return cases

    def _group_feature_files(self) -> list[list[DatasetFiles]]:
        """Return the files of each target that has more than one."""
        options = self.options
        if options.protocol != "canonical":
            raise InputError("The features study runs under the canonical protocol.")
        all_files = resolve_dataset_files(options, ["summe", "tvsum"])
        if options.demo:
            directories = list(map(ensure_demo_directory, (*REDUCED_FEATURE_WIDTHS, FEATURE_WIDTH)))
            all_files = [
                replace(files, path=directory / files.path.name)
                for files in all_files
                for directory in directories
            ]
        files_by_name: dict[str, list[DatasetFiles]] = {}
        for files in dict.fromkeys(all_files):
            if not options.targets or files.name in options.targets:
                files_by_name.setdefault(files.name, []).append(files)
        if groups := [group for group in files_by_name.values() if len(group) > 1]:
            return groups
        raise MissingData(
            "The features study needs two or more files of the same videos, such as "
            "--dataset tvsum=a.h5 --dataset tvsum=b.h5."
        )
