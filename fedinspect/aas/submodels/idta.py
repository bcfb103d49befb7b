"""IDTA's AI Model Nameplate, AI Dataset, AI Deployment and Software Nameplate.

Semantic ids and idShorts are spelt as in the templates, slips included.
"""

from basyx.aas import model

from fedinspect.aas.names import IDTA, PLOT, asset_id
from fedinspect.aas.subject import Subject
from fedinspect.aas.submodels.elements import (
    Element,
    attachment,
    group,
    link,
    numbered,
    pointing_to,
    prose,
    submodel,
    value,
)
from fedinspect.shared_models.release import GRAPH


def _ai_submodel(subject: Subject, name: str, contact: str, *children: Element) -> model.Submodel:
    return submodel(
        subject.name,
        name,
        f"{IDTA}/SubmodelTemplate/{name}/1/0",
        value("URIOfTheProduct", "0112/2///61987#ABN590#002", asset_id(subject.name)),
        value("Version", "0173-1#02-AAS354#002", str(subject.manifest.version)),
        link(
            "ContactInformation",
            f"{IDTA}/{name}/{contact}/1/0",
            pointing_to(subject.name, "Federation", "Publisher"),
        ),
        *children,
    )


def model_nameplate(subject: Subject) -> model.Submodel:
    def at(path: str) -> str:
        return f"{IDTA}/AIModelNameplate/{path}/1/0"

    manifest, kind, specific = subject.manifest, subject.kind, "AITypeSpecificInformation"
    score, origin = manifest.metrics.score, manifest.origin
    rate = subject.usecase.get("training", {}).get("learning_rate")
    inputs = (
        group(
            numbered("Dimension", index),
            at("Inputs/DimensionN"),
            value("Size", at("Inputs/DimensionN/Size"), size),
            value("Information", at("Inputs/DimensionN/Information"), along),
        )
        for index, (size, along) in enumerate(subject.inputs)
    )
    outputs = (
        group(
            numbered("Dimension", index),
            at("Outputs/DimensionN"),
            value("Size", at("Outputs/DimensionN/Size"), size),
            prose("Result", at("Outputs/DimensionN/Result"), along),
        )
        for index, (size, along) in enumerate(subject.outputs)
    )
    started_from = manifest.parent or (origin.weights if origin.licence != "none" else None)
    return _ai_submodel(
        subject,
        "AIModelNameplate",
        "Contactinformation",
        value("Storage", at("Storage"), f"{subject.name}/{subject.weights}"),
        prose("KindOfLearning", at("KindOfLearning"), f"{kind.learning}, federated"),
        group(
            "Inputs",
            at("Inputs"),
            value("KindOfInput", at("Inputs/KindOfInput"), "Images" if kind.takes_images else "Table rows"),
            *inputs,
        ),
        group("Outputs", at("Outputs"), *outputs),
        group(
            "TrainingResults",
            at("TrainingResults"),
            value(
                "Result",
                at("TrainingResults/Result"),
                f"{manifest.metric}: {'not measured' if score is None else f'{score:.4f}'}",
            ),
        ),
        group(
            "Plots",
            at("Plots"),
            group(
                "TrainingTesting",
                at("Plots/TrainingTesting"),
                attachment("Scores", at("Plots/TrainingTesting/Plot"), PLOT),
            ),
        ),
        group(
            "Details",
            at("Details"),
            value("FileExtension", at("Details/DataEnding"), f".{subject.weights.rpartition('.')[2]}"),
            value("AIFramework", at("Details/AIFramework"), manifest.software),
            value("ProgramLanguage", at("Details/ProgramLanguage"), "Python 3.11 or later"),
        ),
        group(
            "AIDataset",
            at("AIDataset"),
            link(
                "AIDatasetReference", at("AIDataset/DatasetReference"), pointing_to(subject.name, "AIDataset")
            ),
        ),
        group(
            specific,
            at(specific),
            group(
                "TransferLearning",
                at(f"{specific}/TransferLearning"),
                value("Name", at(f"{specific}/NeuralNetwork/TransferLearning/Name"), started_from),
            ),
            group(
                "Hyperparameter",
                at(f"{specific}/Hyperparameter"),
                value("LearningRate", at(f"{specific}/Hyperparameter/LearningRate"), rate and str(rate)),
            ),
            prose(
                "Type",
                at(f"{specific}/Type"),
                kind.architecture + (f" ({subject.network})" if subject.network else ""),
            ),
        ),
    )


def dataset(subject: Subject) -> model.Submodel:
    def at(path: str) -> str:
        return f"{IDTA}/AIDataset/{path}/1/0"

    names, labels = subject.classes or subject.kind.labels, "labeled/Classification/Labels"
    held_out = subject.usecase.get("training", {}).get("validation_share")
    classification = group(
        "Classification",
        at("Labeled/Classification"),
        value("NumberLables", at("labeled/Classification/NumberLabels"), str(len(names))),
        group(
            "Labels",
            at(labels),
            *(
                group(
                    numbered("Label", index),
                    at(f"{labels}/Label"),
                    value("ClassName", at(f"{labels}/Label/ClassName"), name),
                )
                for index, name in enumerate(names)
            ),
        ),
    )
    return _ai_submodel(
        subject,
        "AIDataset",
        "ContactInformation",
        value("Storage", at("Storage"), f"At the {subject.manifest.plants} plant(s); it never leaves them"),
        group("Labeled", at("labeled"), classification if names else None),
        group(
            "SizeInformation",
            at("SizeInformation"),
            value("CompleteSize", at("/SizeInformation/CompleteSize"), "not disclosed"),
            value(
                "SplitRatio",
                at("SizeInformation/SplitRatio"),
                held_out and f"{1 - held_out:.0%} training, {held_out:.0%} validation",
            ),
        ),
        group(
            "MetaData",
            at("MetaData"),
            *(
                value(numbered("FileType", index), at("MetaData/FileType"), suffix)
                for index, suffix in enumerate(subject.kind.file_types)
            ),
        ),
    )


def deployment(subject: Subject) -> model.Submodel:
    def at(path: str) -> str:
        return f"{IDTA}/AIDeployment/{path}/1/0"

    deployed = GRAPH if GRAPH in subject.manifest.parts else subject.weights
    takes = (
        f"One image of any size: {', '.join(subject.kind.file_types)}"
        if subject.kind.takes_images
        else "A JSON object with a value for each feature"
    )
    return _ai_submodel(
        subject,
        "AIDeployment",
        "Contactinformation",
        link("ModelNameplateRef", at("ModelNameplateRef"), pointing_to(subject.name, "AIModelNameplate")),
        group(
            "Storage",
            at("Storage"),
            value("Format", at("Storage/Format"), deployed.rpartition(".")[2]),
            attachment("DeployedModel", at("Storage/DeployedModel"), deployed),
        ),
        group("Input", at("Input"), value("Part", at("Input/InputProperty"), takes)),
        group(
            "Output",
            at("Output"),
            *(
                value(numbered("Output", index), at("Output/OutputProperty"), along)
                for index, (_, along) in enumerate(subject.outputs)
            ),
        ),
    )


def software_nameplate(subject: Subject) -> model.Submodel:
    meaning = f"{IDTA}/SoftwareNameplate/1/0"
    at = f"{meaning}/SoftwareNameplate/SoftwareNameplateType"
    manifest, day = subject.manifest, subject.created.date()
    maker = (
        f"The federation with the key {subject.publisher}" if subject.publisher else "An unnamed federation"
    )
    return submodel(
        subject.name,
        "SoftwareNameplate",
        meaning,
        group(
            "SoftwareNameplateType",
            at,
            value("URIOfTheProduct", "0173-1#02-AAY811#001", asset_id(subject.name)),
            prose("ManufacturerName", "0173-1#02-AAO677#002", maker),
            prose("ManufacturerProductDesignation", "0173-1#02-AAW338#001", subject.usecase["id"]),
            prose(
                "ManufacturerProductDescription", f"{at}/ManufacturerProductDescription", subject.description
            ),
            prose("ManufacturerProductFamily", "0173-1#02-AAU731#001", f"fedinspect {subject.task}"),
            value("SoftwareType", f"{at}/SoftwareType", "Quality inspection service"),
            value("Version", f"{at}/Version", str(manifest.version)),
            prose("VersionName", f"{at}/VersionName", subject.name),
            value("ReleaseDate", f"{at}/ReleaseDate", day),
            value("BuildDate", f"{at}/BuildDate", day),
            value("InstallerType", f"{at}/InstallerType", "fedinspect market install"),
            value(
                "InstallationChecksum", f"{at}/InstallationChecksum", manifest.parts[subject.weights].sha256
            ),
        ),
    )
