"""qiemamba's commands as Processing algorithms. `qiemamba qgis` wrote this plugin."""


def classFactory(iface: object) -> object:
    from .provider import ProviderPlugin

    return ProviderPlugin()
