"""Polygons as labels: LabelMe, COCO, GeoJSON and YOLO."""
