"""From a layer of QGIS to the path, with its hints, that gives a command the same data."""

from __future__ import annotations

import os
import re
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

ADDRESS = re.compile(r"(https?|s3)://")
SUBDATASET = re.compile(r'(?:NETCDF|HDF5|ZARR):"(.+)":/*(.+)', re.IGNORECASE)
GDAL_PREFIXES = {"/vsizip/": "", "/vsitar/": "", "/vsicurl/": "", "/vsis3/": "s3://"}
EVEN_INVALID = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks  # they get repaired


def layer_of(value: Any, context: QgsProcessingContext) -> QgsMapLayer | None:
    """None for a path that is not in the project. The command reads more formats than QGIS."""
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        source = value.source.valueAsString(context.expressionContext())[0]
        return QgsProcessingUtils.mapLayerFromString(source, context)
    if isinstance(value, QgsMapLayer):
        return value
    is_path = os.path.exists(value) or ADDRESS.match(str(value))
    return QgsProcessingUtils.mapLayerFromString(str(value), context, not is_path)


def path_of(value: Any, context: QgsProcessingContext) -> str:
    """The layer's own file or, if QGIS shows other features than that holds, a copy of those."""
    layer = layer_of(value, context)
    if layer is None:
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            raise QgsProcessingException(f"{value.source.staticValue()} is no layer. Choose one.")
        return str(value)
    if not layer.isValid():
        raise QgsProcessingException(f"QGIS cannot open {layer.name()}. Repair its data source.")
    if isinstance(layer, QgsVectorLayer):
        saved = saved_features(layer) if _takes_all(value) else None
        return saved or _copy(value, layer, context)
    return _raster_or_cloud(layer) + _crs_hint(layer)


def file_of(layer: QgsMapLayer) -> str:
    """Empty for a layer that is in no file."""
    return _parts(layer).get("path", "")


def saved_features(layer: QgsVectorLayer) -> str | None:
    """The file and layer, if they hold just the features and columns that QGIS shows."""
    parts = _parts(layer)
    path, name = parts.pop("path", ""), parts.pop("layerName", "")
    has_own_columns = layer.fields().count() != layer.dataProvider().fields().count()
    is_changed = layer.isModified() or layer.subsetString() or has_own_columns or _crs_hint(layer)
    if layer.providerType() != "ogr" or not os.path.exists(path) or is_changed or parts:
        return None
    if len(QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(path)) < 2:
        return path
    return f"{path}#{name}" if name else None


def _parts(layer: QgsMapLayer) -> dict[str, Any]:
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    return {key: value for key, value in parts.items() if value}


def _takes_all(value: Any) -> bool:
    if not isinstance(value, QgsProcessingFeatureSourceDefinition):
        return True
    is_filtered = getattr(value, "filterExpression", "")  # from QGIS 3.32 on
    return not (value.selectedFeaturesOnly or value.featureLimit >= 0 or is_filtered)


def _copy(value: Any, layer: QgsVectorLayer, context: QgsProcessingContext) -> str:
    source = QgsProcessingUtils.variantToSource(value, context)
    name = re.sub(r"[^\w -]", "_", layer.name()) or "layer"  # it may be the name of a class
    path = QgsProcessingUtils.generateTempFilename("layer")
    path = os.path.join(os.path.dirname(path), f"{name}.gpkg")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerName = "GPKG", name
    options.layerOptions = ["FID=row_of_copy"]  # a column `fid` may repeat, as after a merge
    writer = QgsVectorFileWriter.create(
        path, layer.fields(), layer.wkbType(), layer.crs(), context.transformContext(), options
    )
    written = [
        writer.addFeature(own) for own in source.getFeatures(QgsFeatureRequest(), EVEN_INVALID)
    ]
    error = writer.errorMessage()
    del writer  # which closes the file
    if error or not all(written):
        raise QgsProcessingException(f"{layer.name()} could not be copied to {path}: {error}")
    if not written:
        raise QgsProcessingException(
            f"No feature of {layer.name()} is left to use. Check its selection and its filter."
        )
    return path


def _raster_or_cloud(layer: QgsMapLayer) -> str:
    is_filtered = not isinstance(layer, QgsRasterLayer) and getattr(layer, "subsetString", str)()
    if layer.providerType() not in ("gdal", "pdal", "copc") or is_filtered:
        raise QgsProcessingException(
            f"{layer.name()} is not a whole raster or point cloud in a file. "
            "Export it as GeoTIFF or LAZ, and choose that."
        )
    source = layer.source()
    variable = SUBDATASET.fullmatch(source)
    if variable:
        source = "#".join(variable.groups())
    for prefix, plain in GDAL_PREFIXES.items():
        source = source.replace(prefix, plain)
    return source


def _crs_hint(layer: QgsMapLayer) -> str:
    """For a layer that was given another CRS than its file has."""
    crs = layer.crs()
    if not crs.isValid() or crs == layer.dataProvider().crs():
        return ""
    return f"#crs={crs.authid() if crs.authid().startswith('EPSG:') else crs.toProj()}"
