"""The XDMF index through which ParaView and VisIt read a series of velocity files."""

from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement


def xdmf_index(times: Mapping[str, float], shape: tuple[int, int, int], *, precision: int) -> str:
    """Each file of `times` holds float64 `x`, `y` and `z`, and `velocity` [*shape, 3] of `precision` bytes.

    `shape` is (z, y, x).
    """
    root = Element("Xdmf", Version="2.0")
    series = SubElement(SubElement(root, "Domain"), "Grid", Name="channel", GridType="Collection")
    series.set("CollectionType", "Temporal")
    for name, time in times.items():
        grid = SubElement(series, "Grid", Name="channel", GridType="Uniform")
        SubElement(grid, "Time", Value=repr(time))
        SubElement(grid, "Topology", TopologyType="3DRectMesh", Dimensions=_spaced(shape))
        geometry = SubElement(grid, "Geometry", GeometryType="VXVYVZ")
        for axis, size in zip("xyz", shape[::-1], strict=True):
            _add_data(geometry, f"{name}:/{axis}", (size,), 8)
        velocity = SubElement(grid, "Attribute", Name="velocity", AttributeType="Vector", Center="Node")
        _add_data(velocity, f"{name}:/velocity", (*shape, 3), precision)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _add_data(parent: Element, location: str, shape: tuple[int, ...], precision: int) -> None:
    item = SubElement(parent, "DataItem", Format="HDF", NumberType="Float", Precision=str(precision))
    item.set("Dimensions", _spaced(shape))
    item.text = location


def _spaced(shape: tuple[int, ...]) -> str:
    return " ".join(map(str, shape))
