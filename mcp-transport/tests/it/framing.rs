//! However a stream is cut into chunks, the same messages come out.

use std::time::Duration;

use mcp_transport::wire::{Frame, LineDecoder, SseDecoder, WireLimits};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::generate::{self, ROOMY, chunks, only_message, parse, seeded};

fn lines(stream: &str, sizes: &[usize], limits: WireLimits) -> Vec<Frame> {
    let (mut decoder, mut frames) = (LineDecoder::new(limits), Vec::new());
    for mut chunk in chunks(stream.as_bytes(), sizes) {
        frames.extend(std::iter::from_fn(|| decoder.decode(&mut chunk)));
    }
    frames.into_iter().chain(decoder.finish()).collect()
}

fn events(stream: &str, sizes: &[usize], limits: WireLimits) -> (Vec<Frame>, SseDecoder) {
    let (mut decoder, mut frames) = (SseDecoder::new(limits), Vec::new());
    for mut chunk in chunks(stream.as_bytes(), sizes) {
        frames.extend(std::iter::from_fn(|| {
            Some(decoder.decode(&mut chunk)?.data)
        }));
    }
    (frames, decoder)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lines_survive_any_chunking(
        texts in vec(generate::message(), 1..4),
        start in "\u{feff}?",
        ending in "(\r?\n){1,2}",
        sizes in vec(1..40usize, 1..5),
    ) {
        let texts: Vec<_> = texts.iter().map(|text| text.replace('\n', " ")).collect();
        let frames = lines(&format!("{start}{}", texts.join(&ending)), &sizes, ROOMY);
        let read: Vec<_> = frames.iter().map(|frame| only_message(frame).unwrap()).collect();
        prop_assert_eq!(read, texts.iter().map(|text| parse(text).unwrap()).collect::<Vec<_>>());
    }

    #[test]
    fn events_survive_any_chunking(
        texts in vec(generate::message(), 1..4),
        start in "\u{feff}?",
        end in "\r|\n|\r\n",
        space in " ?",
        sizes in vec(1..40usize, 1..5),
    ) {
        let texts: Vec<_> = texts.iter().map(|text| text.replace('\r', " ")).collect();
        let mut stream = format!("{start}retry:{space}250{end}data:{end}{end}");
        for (number, text) in texts.iter().enumerate() {
            stream += &format!(": a comment{end}id:{space}{number}{end}unknown: field{end}");
            stream.extend(text.split('\n').map(|line| format!("data: {line}{end}")));
            stream += &end;
        }
        let (frames, decoder) = events(&format!("{stream}id: unfinished{end}"), &sizes, ROOMY);
        let read: Vec<_> = frames.iter().map(|frame| frame.bytes().unwrap()).collect();
        prop_assert_eq!(read, texts.iter().map(String::as_bytes).collect::<Vec<_>>());
        prop_assert_eq!(decoder.last_id().unwrap(), (texts.len() - 1).to_string());
        prop_assert_eq!(decoder.retry(), Some(Duration::from_millis(250)));
    }

    #[test]
    fn an_oversized_reply_gives_up_its_id_and_spares_the_next(
        id in generate::id(),
        body in generate::object(),
        id_comes_last in any::<bool>(),
        sizes in vec(1..40usize, 1..5),
    ) {
        let result = format!(r#""result":{{"pad":"{}","body":{body}}}"#, "x".repeat(50)).replace(['\r', '\n'], " ");
        let large = if id_comes_last { format!(r#"{{{result},"jsonrpc":"2.0","id":{id}}}"#) } else { format!(r#"{{"jsonrpc":"2.0", "id" : {id} ,{result}}}"#) };
        let (small, limits) = (r#"{"jsonrpc":"2.0","id":1,"result":{}}"#, WireLimits::new(50, 64));
        for frames in [
            lines(&format!("{large}\n{small}\n"), &sizes, limits),
            events(&format!("data: {large}\n\ndata: {small}\n\n"), &sizes, limits).0,
        ] {
            let bad = only_message(&frames[0]).unwrap_err();
            prop_assert!(bad.is_response && bad.error.message().contains("max_message_bytes"));
            prop_assert_eq!(bad.id.as_str(), &id);
            prop_assert_eq!(only_message(&frames[1]).unwrap(), parse(small).unwrap());
        }
    }
}
