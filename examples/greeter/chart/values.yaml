image: ""
replicas: 1
greeting: Hello, $name

# See charts/truready/values.yaml.
truready: {}
