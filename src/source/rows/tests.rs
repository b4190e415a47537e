use serde_json::json;

use super::*;

fn read_as(extension: &str, text: &str) -> Result<Vec<(String, Value)>, Problem> {
    let columns = Columns {
        required: vec!["user_text".to_owned()],
        optional: Vec::new(),
        types: [("n".to_owned(), ColumnType::Integer)].into(),
    };
    let rows = read(&SourceFile::new("rows", text), extension, &columns)?;
    Ok(rows.iter().map(|row| (row.id.clone(), row.values().into())).collect())
}

#[test]
fn every_form_of_a_table_gives_the_same_rows() {
    let expected = vec![
        ("007".to_owned(), json!({"id": "007", "user_text": "a;b", "n": 1})),
        ("2".to_owned(), json!({"id": "", "user_text": "c", "n": 20})),
    ];
    for (extension, text) in [
        ("csv", "id,user_text,n\n007,a;b,1\n,c,20\n"),
        ("csv", "id;user_text;n\n007;\"a;b\";1\n;c;020"),
        ("csv", "sep=,\nQuestions, v2,,\n,,\nID,User Text,N,\n\n007,a;b,1,\n,,,\n,c,20,\n"),
        ("csv", "id, user_text, n\n007, a;b, 1\n, c, 20\n"),
        ("csv", ",id,user_text,n\n0,007,a;b,1\n1,,c,20\n"),
        ("csv", "id,user_text,n\r007,a;b,1\r,c,20\r"),
        ("tsv", "id\tuser_text\tn\n007\ta;b\t1\n\tc\t20\n"),
        (
            "jsonl",
            "{\"id\":\"007\",\"userText\":\"a;b\",\"n\":1}\n\n{\"id\":\"\",\"user_text\":\"c\",\"n\":\"20\"}",
        ),
        ("json", r#"[{"id":"007","user_text":"a;b","n":1}, {"id":"","user_text":"c","n":20}]"#),
    ] {
        assert_eq!(read_as(extension, text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_cell_keeps_its_quotes_spaces_and_line_breaks() {
    let rows = read_as("csv", "user_text,n\n\"say \"\"a\"\"\nb\",1\n 5\" nails ,2\n").unwrap();
    assert_eq!([&rows[0].1["user_text"], &rows[1].1["user_text"]], ["say \"a\"\nb", " 5\" nails "]);
}

#[test]
fn what_could_be_misread_is_refused_with_its_line() {
    for (extension, text, message) in [
        ("csv", "n,user_text\n1,\"a\n2,b\n", "rows:2: a quote in this row is not closed"),
        ("csv", "n,user_text\n1,\"a\n2,\"b\n", "rows:2: a quote"),
        ("csv", "n,user_text\n1,\"a\" she said\n", "rows:2: a quote"),
        ("csv", "n, user_text\n1, \"a\"\n", "rows:2: a space stands before"),
        ("csv", "n,user_text\n1,\"a\nb\"\n\n2,c, d\n", "rows:5: this row has a value in column 3"),
        ("csv", "n,user_text\n1,a\nTotal\n", "rows:3: this row has 1 of the header's 2 cells"),
        ("csv", "n,user_text\n1,a\nn,user_text\n", "rows:3: this row repeats the header"),
        (
            "csv",
            "n;user_text\n1.000;a\n",
            "rows:2: `n` is `1.000` in this row, which is not a whole",
        ),
        (
            "csv",
            "n,user_txt\n1,a\n",
            "rows:1: there is no column `user_text`; did you mean `user_txt`?",
        ),
        ("csv", "n,User text,UserText\n1,a,b\n", "rows:1: two columns are named `user_text`"),
        (
            "csv",
            "id,n,user_text\nA,1,a\na,2,b\n",
            "rows:3: the id `a` is also that of the row on line 2",
        ),
        ("csv", "n,user_text\n", "rows has no rows"),
        (
            "jsonl",
            "{\"n\":1,\"user_text\":\"\"}\n{\"n\":1}",
            "rows:2: there is no column `user_text`",
        ),
        ("jsonl", "\n[1]", "rows:2: a row must be a JSON object"),
        ("json", "{\"rows\": []}", "rows:1: there is no column"),
        ("jsonl", r#"{"n":1,"user_text":"a","n":2}"#, "rows:1: two columns are named `n`"),
        ("tsv", "n\tuser_text\n1\t\"a, b\"\n2\t\"c\n", "rows:3: a quote in this row"),
        ("json", "[\n{\"n\": }]", "rows:2: invalid JSON"),
    ] {
        let error = read_as(extension, text).unwrap_err().message;
        assert!(error.starts_with(message), "{text}: {error}");
    }
}
