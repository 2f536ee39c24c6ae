# The full environment, extras included:  conda env create -f environment.yml
# Binder reads this file too. The versions are pinned in pyproject.toml.
name: semcache
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - cxx-compiler # hnswlib has no wheels
  - pip:
      - -e .[dask,datasets,sentence-transformers,faiss,hnswlib,milvus]
