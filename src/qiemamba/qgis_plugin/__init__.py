"""The QGIS plugin: a Processing algorithm for each everyday command.

`in_qgis` is the plugin's own code. It runs in QGIS's Python, 3.9 or later, and imports nothing of
qiemamba. It builds its dialogs from what `declarations` says, and starts `hosted` to do the work.
"""
