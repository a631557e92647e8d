// Package credentials lists the forms in which programs print a password.
// It is not a supported API.
package credentials

import "strings"

// Print returns a form with a password in it.
func Print(form, password string) string { return strings.ReplaceAll(form, "PW!", password) }

// Forms has PW! for the password.
var Forms = []string{
	// Command lines.
	`mysql --password=PW! -h db`, `mysql --password PW! -h db`, `mysql -uroot -pPW! -e 'select 1'`, `+ mysqldump -h db -p'PW!' shop`,
	`mysqladmin -u root password PW!`, `mongosh -u root -p PW! admin`, `mongodump --password "PW!"`, `redis-cli -h db -a PW! ping`,
	`redis-cli --pass PW!`, `redis-server --requirepass PW! --port 6379`, `etcdctl --user root:PW! get a`, `etcdctl --user=root:PW! get a`,
	`curl -u admin:PW! http://db`, `sshpass -p PW! ssh db`, `sqlcmd -U sa -P PW!`, `ldapsearch -D cn=a -w PW!`, `rabbitmqctl add_user app PW!`,
	`keytool -storepass PW! -list`, `java -Djavax.net.ssl.keyStorePassword=PW! -jar a.jar`, `sqlplus system/PW!@db`, `kubeadm join --token PW!`,
	`exec ["mysql","--password","PW!"] failed`, `Command '['redis-cli', '-a', 'PW!', 'ping']' failed`, `command [mysql -u root -pPW!] exited`,
	// Environments.
	`export REDIS_PASSWORD=PW!`, `+ MYSQL_PWD='PW!'`, `PGPASSWORD=PW! psql`, `declare -x DB_PASS="PW!"`, `REDISCLI_AUTH=PW!`,
	`AWS_SECRET_ACCESS_KEY=PW!`, `ENCRYPTION_KEY=PW!`, `{"name":"ROOT_PASSWORD","value":"PW!"}`, `EnvVar{Name:ROOT_PASSWORD,Value:PW!,}`,
	"- name: ROOT_PASSWORD\n  value: PW!",
	`KAFKA_CLIENT_PASSWORDS=PW!`, `DB_PASSWORD_REPLICA=PW!`, `SECRET_KEY_BASE=PW!`,
	// Configuration.
	`password_app = PW!`, "PlainLoginModule required\n  user_admin=\"PW!\";", `[('password', 'PW!')]`,
	`password = PW!`, `password: PW!`, `  adminPassword: "PW!"`, "password: |\n  PW!", `password PW!`, `"password" => "PW!"`,
	`requirepass PW!`, `>>> 'masterauth "PW!"'`, `sentinel auth-pass main PW!`, `user app on >PW! ~* +@all`, `wsrep_sst_auth=sst:PW!`,
	`wsrep_sst_auth = "sst:PW!"`, `primary_conninfo = 'host=db user=r password=PW!'`, `ssl.key.password=PW!`, `db:5432:shop:app:PW!`,
	`PlainLoginModule required username="app" password="PW!";`, `<password>PW!</password>`, `<property name="password" value="PW!"/>`,
	// Structured logs.
	`{"level":"error","password":"PW!"}`, `msg="bad body {\"password\": \"PW!\"}"`, `{User:root Password:PW! Host:db}`, `map[token:PW!]`,
	`{'passwd': 'PW!'}`, "\x1b[31mpassword\x1b[0m=PW!", `conf: "port 1\nrequirepass PW!\n"`,
	// Statements.
	`CREATE USER app IDENTIFIED BY 'PW!'`, `ALTER USER app IDENTIFIED WITH mysql_native_password BY "PW!";`, `alter user app identified by PW!`,
	`SET PASSWORD FOR 'a'@'%' = 'PW!'`, `SET PASSWORD = PASSWORD('PW!')`, `CHANGE MASTER TO MASTER_PASSWORD='PW!', MASTER_PORT=1`,
	`ALTER ROLE app WITH ENCRYPTED PASSWORD 'PW!';`, `db.createUser({user: "a", pwd: "PW!"})`, `db.auth("root", "PW!")`,
	`db.changeUserPassword("a", "PW!")`, `AUTH PW!`, `HELLO 3 AUTH app PW!`, `"auth" "PW!"`, `ACL SETUSER app on >PW!`, `CONFIG SET requirepass PW!`,
	`ERR unknown command 'AUTH', with args beginning with: 'PW!'`,
	// Addresses and headers.
	`mongodb://root:PW!@db:27017/admin`, `redis://:PW!@db`, `dial root:PW!@tcp(db:3306)/shop`, `connect app:PW!@db.shop failed`,
	`jdbc:mysql://db/shop?user=a&password=PW!&ssl=1`, `Server=db;Uid=a;Pwd=PW!;`, `https://a.example/b?sv=1&sig=PW!`, `next=a%26password%3DPW!`,
	`Authorization: Bearer PW!`, `"Authorization":["Basic PW!"]`, `X-Api-Key: PW!`, `Cookie: id=PW!`,
	// Sentences.
	`GENERATED ROOT PASSWORD: PW!`, `A temporary password is generated for root@localhost: PW!`, `login failed with password PW! for root`,
	`the password is PW!`, `invalid password "PW!"`, `Password for user app: PW!`,
}
