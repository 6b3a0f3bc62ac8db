apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: holdback
resources:
  - statefulset.yaml
  - services.yaml
  - disruption-budget.yaml
# The ConfigMap's name ends in a hash of the file, so that a change restarts the workers one by one.
configMapGenerator:
  - name: holdback
    files: [holdback.toml]
images:
  - name: holdback
    newName: registry.example.com/holdback
    newTag: 0.2.0
