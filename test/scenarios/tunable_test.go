package scenarios

// tunableManifests give the standard definition a file with parameters.
const tunableManifests = `
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParametersDefinition
metadata: {name: db}
spec: {fileName: db.cnf, immutableParameters: [data_dir]}
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParamConfigRenderer
metadata: {name: db}
spec:
  componentDef: db
  parametersDefs: [db]
  configs: [{name: db.cnf, fileFormatConfig: {format: ini}}]
`

const tunableDefinition = `{"spec": {"configs": [{"name": "config", "template": "db", "volumeName": "config", "externalManaged": true}]}}`
