# Set the image and the broker below, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [workers.yaml, services.yaml]

images:
  - {name: tidemix, newName: registry.example.com/tidemix, newTag: 0.1.0}

# The map's name follows its content, so a changed setting restarts the workers one at a time.
configMapGenerator:
  - name: tidemix
    literals:
      - KAFKA=kafka:9092
      - TIDEMIX_LOG__FORMAT=json
