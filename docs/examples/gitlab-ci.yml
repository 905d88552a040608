# .gitlab-ci.yml in a checkout of mpiaudit, run by a pipeline schedule.
# Bubblewrap needs a runner that allows user namespaces, as a privileged one does.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE =~ /schedule|web/

stages: [build, report, verdict]

default:
  image: python:3.12-bookworm
  before_script:
    - pip install .
    - NIGHT="${CI_PIPELINE_CREATED_AT%%T*}.$CI_PIPELINE_IID"

build:
  stage: build
  timeout: 4h
  parallel:
    matrix:
      - VARIANT: [cpu-ucx, cuda11.2, rocm5.2]
  variables:
    MPIAUDIT_CACHE: $CI_PROJECT_DIR/.cache
    MPIAUDIT_ENGINE: bwrap
  cache:
    key: $VARIANT
    paths: [.cache/builds, .cache/ccache, .cache/sources]
  script:
    - make engine
    # The verdict comes later, from the job that has the earlier nights.
    - mpiaudit matrix variants/nightly.yaml --night "$NIGHT" --only "variant=$VARIANT" || true
    - mpiaudit cache prune builds ccache --older-than 7d
    - mkdir downloads && mv mpiaudit-out/nightly/site "downloads/$VARIANT"
  artifacts:
    paths: [downloads]

# A job that fails publishes no Pages, so the verdict has a job of its own.
pages:
  stage: report
  when: always
  resource_group: nightly
  # The history lasts as long as this cache does, so use a runner whose cache is kept.
  cache: &history
    key: history
    paths: [public]
  script:
    - mpiaudit history merge downloads --into public || [ $? != 2 ]
    - mpiaudit history prune public --keep 14
  artifacts:
    paths: [public]

verdict:
  stage: verdict
  needs: [pages]
  script:
    - mpiaudit history report public --night "$NIGHT"

# Start it with the variable CELL, when that cell's regression is intended.
accept:
  stage: verdict
  when: manual
  needs: [{job: pages, artifacts: false}]
  resource_group: nightly
  cache: *history
  script:
    - mpiaudit history accept public "$CELL" --night "$NIGHT"
