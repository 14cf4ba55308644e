from scotopic.config.data_folder import data_folder

__all__ = ["data_folder"]
