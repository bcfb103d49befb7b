"""What a plant trains on for a use case: the folder that it named, and what was labelled on its line."""

from typing import Any

from fedinspect.client.home import Agreement, PlantHome
from fedinspect.client.line.history.examples import write_label_file
from fedinspect.client.line.home import LineHome
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import listing
from fedinspect.progress import log
from fedinspect.shared_models.tasks import read_data, read_sound_data


def training_data(home: PlantHome, agreement: Agreement) -> Dataset[Any]:
    usecase, root = agreement.usecase, home.folder.parent
    dataset = read_sound_data(usecase, agreement.data, agreement.renames)
    if not LineHome.exists(root) or not (file := write_label_file(LineHome.open(root), usecase)):
        return dataset
    labelled = read_data(usecase, file)
    if labelled.problems:  # they must not keep the plant out of a run
        log.warning("Of the parts labelled on the line, these are left out:\n%s", listing(labelled.problems))
    log.info("Training also on %d parts that were labelled on the line.", len(labelled.examples))
    return dataset.joined(labelled)
