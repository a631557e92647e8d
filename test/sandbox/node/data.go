package node

import "github.com/opslog/opslog/apis"

// loadData fills a new member from the source that its annotation names, as the two sidecars would. It reports
// whether the member has its data, or needs none. The caller holds mu.
func (n *Node) loadData(m *member) bool {
	if m.loaded || m.pod.Annotations[apis.AnnotationData] != apis.DataNeeded {
		return true
	}
	from, err := apis.ParseDataSource(m.pod.Annotations[apis.AnnotationLoadFrom])
	source := m.db.pods[from.Pod]
	if err != nil || source == nil {
		return false
	}
	n.record(source, Entry{Kind: ActionDone, Action: "dataDump", Parameters: map[string]string{"KB_TARGET_POD_NAME": m.pod.Name}})
	n.record(m, Entry{Kind: ActionDone, Action: "dataLoad"})
	m.loaded = true
	return true
}
