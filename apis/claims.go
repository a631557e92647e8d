package apis

// AnnotationKept, on a claim, says why opslog kept it when its member left. opslog
// deletes such a claim only with its Cluster, and takes the annotation off once the member serves again.
const AnnotationKept = "opslog.io/kept"
