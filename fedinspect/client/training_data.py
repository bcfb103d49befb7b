"""What a plant trains on for a use case."""

from fedinspect.client.home import Agreement, PlantHome
from fedinspect.datasets.labelled import Dataset
from fedinspect.shared_models.tasks import read_sound_data


def training_data(home: PlantHome, agreement: Agreement) -> Dataset:
    return read_sound_data(agreement.usecase, agreement.data, agreement.renames)
